"""Which decisions concern a user, so that an erasure need not read them all."""


class ByUser:
    def __init__(self) -> None:
        self._decisions: dict[str, dict[str, None]] = {}  # unlike a set, the garbage collector skips it

    def of(self, user: str) -> list[str]:
        return list(self._decisions.get(user, ()))

    def add(self, user: str | None, decision: str) -> None:
        if user:
            self._decisions.setdefault(user, {})[decision] = None

    def remove(self, user: str | None, decision: str) -> None:
        if user and (decisions := self._decisions.get(user)):
            decisions.pop(decision, None)
            if not decisions:
                del self._decisions[user]
