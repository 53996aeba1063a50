"""Calls a Django project through WSGI."""

import io
import os
import sys
import zoneinfo
from typing import Any
from urllib.parse import unquote

from django import db
from django.apps import apps
from django.conf import settings
from django.core import cache, signals
from django.core.wsgi import get_wsgi_application
from django.urls import clear_url_caches, get_resolver
from django.utils.functional import empty

from .project import format_traceback
from .serving import Handler, Headers

WARM_UP_PROJECT = {
    "config/settings.py": """
SECRET_KEY = "warm-up"
ALLOWED_HOSTS = ["localhost"]
ROOT_URLCONF = "config.urls"
INSTALLED_APPS = ["config"]
MIDDLEWARE = ["django.middleware.security.SecurityMiddleware", "django.middleware.common.CommonMiddleware"]
""",
    "config/urls.py": """
import json
import django.shortcuts, django.utils.decorators, django.views.decorators.http, django.views.generic
from django.core.exceptions import PermissionDenied
from django.utils.translation import gettext
from django.http import JsonResponse
from django.urls import include, path
from django.views import View
from django.views.decorators.csrf import csrf_exempt

class Item(View):
    def get(self, request, id):
        if id == 2:
            raise PermissionDenied(gettext("loads the catalogue"))
        return JsonResponse([request.GET.get("q"), request.headers["Authorization"]], safe=False)

    def post(self, request, id):
        return JsonResponse(json.loads(request.body), status=201 // (id != 3))

urlpatterns = [path("items/", include([path("<int:id>", csrf_exempt(Item.as_view()))]))]
""",
}

# A confined process cannot read zone files. Preloads UTC and Django's default from the pinned `tzdata`.
zoneinfo.reset_tzpath([])
PRELOADED_ZONES = [zoneinfo.ZoneInfo(name) for name in ("UTC", "America/Chicago")]

# An app has no database or cache connections, and checking for them is much of a small request's cost.
signals.request_started.disconnect(db.reset_queries)
signals.request_started.disconnect(db.close_old_connections)
signals.request_finished.disconnect(db.close_old_connections)
signals.request_finished.disconnect(cache.close_caches)


def log_exception(**_: Any) -> None:
    if error := sys.exception():
        sys.stderr.write(format_traceback(error))


signals.got_request_exception.connect(log_exception)


def load() -> Handler:
    os.environ["DJANGO_SETTINGS_MODULE"] = "config.settings"
    application = get_wsgi_application()
    os.environ.clear()
    # Django imports the views on the first request; importing them now makes their errors load errors.
    _ = get_resolver().url_patterns
    return lambda *request: call(application, *request)


def unload_app() -> None:
    settings._wrapped = empty
    apps.clear_cache()
    apps.app_configs = {}
    apps.ready = apps.apps_ready = apps.models_ready = apps.loading = False
    clear_url_caches()


def call(app: Any, method: str, target: str, headers: Headers, body: bytes) -> tuple[int, Headers, bytes]:
    path, _, query = target.partition("?")
    environ = {
        "REQUEST_METHOD": method,
        "SCRIPT_NAME": "",
        "PATH_INFO": unquote(path, "latin-1"),
        "QUERY_STRING": query,
        "SERVER_NAME": "localhost",
        "SERVER_PORT": "80",
        "SERVER_PROTOCOL": "HTTP/1.1",
        "REMOTE_ADDR": "127.0.0.1",
        "wsgi.input": io.BytesIO(body),
        "wsgi.errors": sys.stderr,
        "wsgi.url_scheme": "http",
    }
    for name, value in headers:
        # Like Django's server, drops names with `_`, which could spoof the same name with `-`.
        if "_" not in name:
            prefix = "" if name in ("content-type", "content-length") else "HTTP_"
            environ[prefix + name.upper().replace("-", "_")] = value.encode().decode("latin-1")
    response = app(environ, lambda *_: None)
    content = b"".join(response)
    response.close()
    response_headers = [(name.lower(), value) for name, value in response.items()]
    response_headers += [("set-cookie", cookie.OutputString()) for cookie in response.cookies.values()]
    return response.status_code, response_headers, content
