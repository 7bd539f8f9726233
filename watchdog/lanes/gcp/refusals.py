"""Tells Google's refusals apart. A missing scope, role, API or quota project, and a throttle, are all a 403."""

from watchdog.errors import WatchdogError
from watchdog.transport.http import Response

_SCOPE = (
    "The token lacks an access scope, which no IAM role cures; a VM's default scopes cannot read Compute. "
    "Stop the control host, run `gcloud compute instances set-service-account NAME --zone=ZONE "
    "--service-account=EMAIL --scopes=cloud-platform`, and start it. Or set credentials_file to a service "
    "account's key."
)
_QUOTA_PROJECT = (
    "The credentials need a quota project in which they have roles/serviceusage.serviceUsageConsumer. "
    "Set one with `gcloud auth application-default set-quota-project PROJECT`, or use a service account."
)
# A reply can give its reason in `errors`, in `details` or in its message alone.
_SCOPE_SIGNS = (
    b"access_token_scope_insufficient",
    b"insufficient authentication scopes",
    b'"insufficientpermissions"',
)
_QUOTA_PROJECT_SIGNS = (b"user_project_denied", b"serviceusage.services.use", b"requires a quota project")
_DISABLED_SIGNS = (b"accessnotconfigured", b"service_disabled")
_THROTTLE_SIGNS = (b"ratelimitexceeded", b"rate_limit_exceeded")


def is_throttled(response: Response) -> bool:
    # Compute throttles with 403, not 429.
    return response.status == 429 or _shows(response, _THROTTLE_SIGNS)


def fix_for(response: Response, api: str, grant: str) -> str:
    """Returns what to do about a failed request to an API. `grant` is the fix for a missing permission."""
    if is_throttled(response):
        return "Google is throttling reads. It is tried again."
    if _shows(response, _SCOPE_SIGNS):
        return _SCOPE
    if _shows(response, _QUOTA_PROJECT_SIGNS):
        return _QUOTA_PROJECT
    if _shows(response, _DISABLED_SIGNS):
        return f"Enable the {api} API in the project that Google names."
    return {401: "Renew the credentials.", 403: grant}.get(response.status, response.advice)


def failure(response: Response, fix: str) -> WatchdogError:
    error = (response.json() or {}).get("error")
    said = str(error.get("message", ""))[:250] if isinstance(error, dict) else "not a JSON reply"
    return WatchdogError(f"Google answered {response.status} ({said}). {fix}")


def _shows(response: Response, signs: tuple[bytes, ...]) -> bool:
    return response.status == 403 and any(sign in response.body.lower() for sign in signs)
