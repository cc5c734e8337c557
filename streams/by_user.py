"""Which decisions concern a user, so that an erasure need not read them all."""


class ByUser:
    def __init__(self) -> None:
        self._decisions: dict[str, set[str]] = {}

    def of(self, user: str) -> list[str]:
        return list(self._decisions.get(user, ()))

    def add(self, user: str | None, decision: str) -> None:
        if user:
            self._decisions.setdefault(user, set()).add(decision)

    def remove(self, user: str | None, decision: str) -> None:
        if user and (decisions := self._decisions.get(user)):
            decisions.discard(decision)
            if not decisions:
                del self._decisions[user]
