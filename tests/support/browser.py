"""Debian's Chromium, driven by Playwright. It downloads nothing, and can resolve no name."""

from contextlib import asynccontextmanager

from playwright.async_api import async_playwright

from tests.support.servers import program

PHONE, DESKTOP = {"width": 360, "height": 740}, {"width": 1280, "height": 800}
_OFFLINE = [
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
]


@asynccontextmanager
async def chromium():
    path = program("chromium", "apt-get install chromium")
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=path, args=_OFFLINE)
        try:
            yield browser
        finally:
            await browser.close()
