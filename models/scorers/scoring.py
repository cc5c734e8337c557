"""The version of the trained scorers that a worker serves."""

import logging

from ...schemas.answers import Scorers
from ...schemas.config import Config
from ...schemas.errors import InvalidInput
from .describer import Describer
from .ensemble import Ensemble

log = logging.getLogger(__name__)


class Scoring:
    def __init__(self, config: Config) -> None:
        self.describer = Describer(config)
        self.ensemble: Ensemble | None = None
        self.packed: bytes | None = None
        self._refused: str | None = None

    def offered(self, names: list[str]) -> list[str]:
        """Those of these scorers and votes that have been trained."""
        return list(filter(self.ensemble.offers, names)) if self.ensemble else []

    def check(self, packed: bytes) -> Ensemble:
        """Raises unless this is a sound model for this configuration."""
        ensemble = Ensemble.unpack(packed)
        columns, bags = self.describer.columns, self.describer.bags
        lacking = [column.name for column in ensemble.manifest.columns if column not in columns]
        if lacking := lacking + [bag.column.name for bag in ensemble.manifest.bags if bag not in bags]:
            raise InvalidInput(
                f"the model reads {lacking[0]}, which this service's fields do not give; "
                "train it with the configuration that the service runs"
            )
        return ensemble

    def adopt(self, packed: bytes) -> None:
        """A broken version leaves the last good one in place."""
        try:
            self.ensemble, self.packed, self._refused = self.check(packed), packed, None
        except InvalidInput as error:
            self._refused = str(error)
            log.error("a new version of the scorers is refused: %s", error)

    def status(self) -> Scorers:
        if self.ensemble is None:
            return Scorers(refused=self._refused)
        manifest = self.ensemble.manifest
        return Scorers(
            self.ensemble.version, manifest.trained, manifest.validation, {**manifest.weights}, self._refused
        )  # type: ignore[arg-type]
