"""What a call can raise."""


class ServiceError(Exception):
    """The service refused a call, or stayed away."""


class Refused(ServiceError):
    """The same call would be refused again. The message says what would be right."""


class Unreachable(ServiceError):
    """No answer came in time. It is safe to send the same events again, as they have ids."""
