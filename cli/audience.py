"""Shares out users among items."""

import sys
from pathlib import Path
from typing import Annotated

import msgspec
from cyclopts import Parameter

from ..offline.formats.ids import read_ids
from ..schemas.answers import AudienceList
from ..schemas.errors import InvalidInput, convert
from ..schemas.requests import SendRequest
from .calls import call
from .output import DEFAULT_URL, AdminUrl, Flag, Json, check_output, report, say, write_file


def audience(
    *items: Annotated[str, Parameter(help="Ids of items, in the order in which they may choose.")],
    items_from: Path | None = None,
    among: Path | None = None,
    template: str | None = None,
    size: int | None = None,
    per_user: int | None = None,
    top: int | None = None,
    dry_run: Flag = False,
    publish: Flag = False,
    submission: Path | None = None,
    url: AdminUrl = DEFAULT_URL,
    json: Json = False,
) -> int:
    """Choose users for items by two-way voting, and log a decision for each. The exit status is 2 if a shard was away.

    Parameters
    ----------
    items_from
        A file of further items, one id to a line.
    among
        A file of the only users to consider, one id to a line.
    template
        Whose filters and caps apply, and which learns from the feedback.
    size
        The most users for an item: the template's, or 250.
    per_user
        The most items for a user: the template's, or 1.
    top
        A user gets only one of this many items that suit them best: the template's, or 10.
    dry_run
        Log no decision, and use up no cap.
    publish
        Also write each audience to the audiences topic.
    submission
        Also write this file, in the form that the RecSys Challenge 2017 took.
    """
    check_output("--submission", submission, (items_from, among))
    named = [*items, *(read_ids(items_from) if items_from else ())]
    if not named:
        raise InvalidInput("name at least one item")
    options = {
        "template": template,
        "size": size,
        "per_user": per_user,
        "top": top,
        "dry_run": dry_run,
        "publish": publish,
    }
    request = convert({"items": named, "among": among and read_ids(among), **options}, SendRequest, "the request")
    audiences = call(url, lambda client: client.send(request), admin=True)
    if json:
        report(AudienceList(audiences), as_json=True)
    for one in () if json else audiences:
        say(f"{one.item}: {len(one.users)} users")
        for member in one.users:
            say(f"  {member.user}  {member.score:.4f}  {'' if member.decision is msgspec.UNSET else member.decision}")
    if submission:
        write_file(
            submission, (f"{one.item}\t{','.join(member.user for member in one.users)}\n".encode() for one in audiences)
        )
    if missing := sorted({shard for one in audiences for shard in one.missing_shards}):
        print(f"shelfwise: the shards {missing} did not answer, so their users are left out", file=sys.stderr)
    return 2 if missing else 0
