"""Words EC2's errors, which are told apart by their code and not by their status."""

from email.utils import parsedate_to_datetime

from watchdog import clock
from watchdog.errors import WatchdogError
from watchdog.lanes.aws import replies
from watchdog.text import span, when
from watchdog.transport.http import Response

THROTTLES = ("RequestLimitExceeded", "EC2ThrottledException", "Throttling")
EXPIRED = ("RequestExpired", "ExpiredToken")
DENIED = "UnauthorizedOperation"
# AWS refuses a signature whose time is further off than this.
_LARGEST_SKEW = 5 * 60
_BAD_KEY = "The key is wrong or disabled, or this region is not enabled for the account. Check both."
_FIXES = {
    "AuthFailure": _BAD_KEY,
    "InvalidClientTokenId": _BAD_KEY,
    "SignatureDoesNotMatch": "The secret key is wrong. Copy it again.",
    "OptInRequired": "Enable this region for the account, or take it out of regions.",
    **dict.fromkeys(EXPIRED, "The credentials have expired. Renew them, or use a role, which renews itself."),
    **dict.fromkeys(
        THROTTLES, "AWS is throttling reads, which the account's other tools share. It is tried again."
    ),
}


class Refused(WatchdogError):
    """EC2 answered, and not with what was asked for."""

    def __init__(self, action: str, response: Response) -> None:
        self.code, said = _error_in(response.body)
        if not self.code:
            fix = response.advice or "Check api_url, and any proxy on the way."
            super().__init__(f"AWS answered {response.status}, and not as EC2 does. {fix}")
            return
        fix = _wrong_clock(response) or _FIXES.get(self.code, "")
        if self.code == DENIED:
            fix = f"Allow ec2:{action} on all resources in the IAM policy, and in any service control policy."
            # Organisations often deny whole regions, which still count as enabled.
            fix += when(
                action == "DescribeInstances",
                " If a region is barred on purpose, list only the others in regions.",
            )
        if not fix:
            fix = f"{said[:200].rstrip('.')}. {response.advice}".lstrip(". ")
        super().__init__(f"AWS answered {response.status} ({self.code[:60]}). {fix}")


def _error_in(body: bytes) -> tuple[str, str]:
    match replies.parse(body):
        case {"Response": {"Errors": {"Error": {"Code": str(code), **rest}}}}:
            return code, str(rest.get("Message") or "")
    return "", ""


def _wrong_clock(response: Response) -> str | None:
    """A wrong clock gives the same codes as a wrong key, but the reply has AWS's own time."""
    try:
        skew = abs(parsedate_to_datetime(response.headers.get("date", "")).timestamp() - clock.now().epoch)
    except ValueError:
        return None
    is_off = skew > _LARGEST_SKEW and response.status < 500
    return f"This host's clock is {span(skew)} off AWS's. Set it right." if is_off else None
