"""Who may ask. Another site's page in the user's browser must be able neither to read nor to write."""

import hmac
import ipaddress
from urllib.parse import urlsplit

from flask import Flask, Response, abort, request

_HEADERS = {
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Referrer-Policy": "same-origin",
}


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def protect(app: Flask, secret: str | None) -> None:
    """With a secret, any host name will do. Without, another would be a name rebound to this machine."""

    @app.before_request
    def check() -> Response | None:
        if not secret and not is_loopback(urlsplit(f"//{request.host}").hostname):
            abort(403, "Open this server as localhost or 127.0.0.1.")
        origin, is_reading = request.headers.get("Origin"), request.method in ("GET", "HEAD")
        is_link = request.headers.get("Sec-Fetch-Dest") == "document" and is_reading
        is_foreign = (
            request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site") and not is_link
        )
        if is_foreign or (urlsplit(origin).netloc != request.host if origin else not is_reading):
            abort(403, "Only this server's own pages may ask that.")
        given = request.authorization
        if secret and not hmac.compare_digest(
            ((given and given.password) or "").encode(), secret.encode()
        ):
            return Response(
                "Give the secret as the password.",
                401,
                {"WWW-Authenticate": 'Basic realm="Keyreel"'},
            )
        return None

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response
