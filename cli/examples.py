"""Where the commands for scorers get their examples: from files, or from a running service's outcomes."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from ..client.http import HttpClient
from ..offline.formats.lines import Line, read_lines
from ..offline.formats.options import Reading
from ..offline.formats.reader import Log, Problems
from ..schemas.config import Config
from ..schemas.errors import InvalidInput
from ..schemas.values import parse_time
from .calls import call
from .files import opened_log
from .output import progress

if TYPE_CHECKING:
    from ..offline.training.examples import Examples

Outcomes = Annotated[bool, Parameter(negative="", help="Read the running service's outcomes, in place of files.")]
Since = Annotated[str | None, Parameter(help="With --outcomes, only those from this time on.")]


@dataclass
class Source:
    config: Config
    reading: Reading
    seed: int
    problems: Problems = field(default_factory=Problems)

    def examples(self, files: Sequence[Path], outcomes_at: str | None = None, since: str | None = None) -> "Examples":
        """`outcomes_at` is a service's URL."""
        from threadpoolctl import threadpool_limits

        from ..offline.training.examples import from_outcomes
        from ..offline.training.logs import from_log

        if outcomes_at:
            if files:
                raise InvalidInput("give files or --outcomes; to train on both, name the files with --earlier")
            return self._served(outcomes_at, since)
        with self.opened(files) as log, threadpool_limits(1):
            if self.reading.format == "outcomes":
                return from_outcomes(log.raw_lines(), self.config, self.problems)
            return from_log(log.read(self.config, self.problems, "by time"), self.config, self.problems, self.seed)

    def opened(self, files: Sequence[Path]) -> AbstractContextManager[Log]:
        """Scorers are for all templates, so the lists need not name one."""
        template = self.reading.template or next(iter(self.config.templates))
        return opened_log("Describing", files, replace(self.reading, template=template))

    def _served(self, url: str, since: str | None) -> "Examples":
        from ..offline.training.examples import from_outcomes

        with downloaded_outcomes(url, since) as lines:
            examples = from_outcomes(lines, self.config, self.problems)
        if not len(examples):
            raise InvalidInput(
                "no outcome holds a seen item with its features: they come from templates that name a scorer, "
                "once the reward window has closed"
            )
        return examples


@contextmanager
def downloaded_outcomes(url: str, since: str | None) -> Iterator[Iterator[Line]]:
    """All come first, so that slow work on them holds up no connection."""

    async def download(client: HttpClient) -> None:
        with progress("Reading outcomes", None) as advance:
            async for piece in client.outcomes(parse_time(since or 0, "--since")):
                advance(copy.write(piece))

    with tempfile.NamedTemporaryFile(prefix="shelfwise-") as copy:
        call(url, download, admin=True)
        copy.flush()
        yield (Line("an outcome", line.raw) for line in read_lines(Path(copy.name), lambda _: None))
