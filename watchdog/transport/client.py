"""Makes the HTTP clients of the few modules that may have one."""

import ssl

import httpx

from watchdog.errors import WatchdogError

# RunPod's firewall refuses some default agents.
USER_AGENT = "gpu-watchdog"


def new_client(
    timeout: float | None = None,
    *,
    follow_redirects: bool = False,
    tls: ssl.SSLContext | None = None,
    proxy: str | None = None,
) -> httpx.AsyncClient:
    """Returns an HTTP client. Raises if the environment's proxy or certificate settings are unusable."""
    try:
        return httpx.AsyncClient(
            headers={"User-Agent": USER_AGENT},
            timeout=timeout,
            follow_redirects=follow_redirects,
            verify=tls or True,
            proxy=proxy,
        )
    except OSError as error:
        raise WatchdogError(
            f"$SSL_CERT_FILE or $SSL_CERT_DIR cannot be used ({error.strerror}). Fix or unset it."
        ) from None
    except (httpx.InvalidURL, ValueError):
        raise WatchdogError(
            "$HTTPS_PROXY, $ALL_PROXY or $NO_PROXY cannot be read. Write each proxy as a URL, and leave "
            "brackets and IPv6 ranges out of $NO_PROXY."
        ) from None
