"""A Django site with sign-in, whose sessions are in Tabledex. It prints its port, and serves until it is killed."""

import sys
from datetime import timedelta
from importlib import import_module

import django
from django.conf import settings
from django.contrib import auth
from django.core.management import call_command
from django.core.servers.basehttp import run
from django.core.wsgi import get_wsgi_application
from django.http import HttpResponse
from django.urls import path


def login(request):
    user = auth.authenticate(username="member", password=request.POST["password"])
    if user is None:
        return HttpResponse(status=403)
    auth.login(request, user)
    if "seconds" in request.POST:
        request.session.set_expiry(int(request.POST["seconds"]))
    return HttpResponse()


def logout(request):
    auth.logout(request)
    return HttpResponse()


async def whoami(request):
    return HttpResponse(str(await request.auser()))


def basket(request):
    if request.method == "POST":
        request.session["basket"] = [*request.session.get("basket", []), request.POST["item"]]
    return HttpResponse(",".join(request.session.get("basket", [])))


def outlive_logout(request):
    """Changes the session while, as if in another tab, the user signs out."""
    request.session["late"] = True
    import_module(settings.SESSION_ENGINE).SessionStore(request.session.session_key).flush()
    return HttpResponse()


def expire_in_the_past(request):
    request.session.set_expiry(timedelta(seconds=-5))
    return HttpResponse()


urlpatterns = [
    path(view.__name__, view) for view in (login, logout, whoami, basket, outlive_logout, expire_in_the_past)
]

if __name__ == "__main__":
    endpoint, database = sys.argv[1:]
    settings.configure(
        SESSION_ENGINE="tabledex.django",
        TABLEDEX={"endpoint": endpoint, "tenant": "shop"},
        ALLOWED_HOSTS=["127.0.0.1"],
        DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": database}},
        INSTALLED_APPS=["django.contrib.auth", "django.contrib.contenttypes"],
        MIDDLEWARE=[
            "django.contrib.sessions.middleware.SessionMiddleware",
            "django.contrib.auth.middleware.AuthenticationMiddleware",
        ],
        PASSWORD_HASHERS=["django.contrib.auth.hashers.MD5PasswordHasher"],
        ROOT_URLCONF=__name__,
        SECRET_KEY="only for tests",
    )
    django.setup()
    call_command("migrate", verbosity=0)
    auth.get_user_model().objects.create_user("member", password="right")
    run("127.0.0.1", 0, get_wsgi_application(), threading=True, on_bind=lambda port: print(port, flush=True))
