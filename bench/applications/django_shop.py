"""Django, as a WSGI application in one file. It uses psycopg 3, or DJANGO_DRIVER=psycopg2."""

import os
import sys
from typing import Any
from wsgiref.util import setup_testing_defaults

import django
from django.conf import settings
from django.core.handlers.wsgi import WSGIHandler
from django.db import models, transaction
from django.http import HttpResponse
from django.urls import path

from bench.measured import measure

if os.environ.get("DJANGO_DRIVER") == "psycopg2":
    # Django takes psycopg 3 wherever it can import it.
    sys.modules["psycopg"] = None  # type: ignore[assignment]

settings.configure(
    ALLOWED_HOSTS=["127.0.0.1"],
    DATABASES={
        "default": {
            "ENGINE": "django.db.backends.postgresql",
            "HOST": os.environ["PGHOST"],
            "PORT": os.environ["PGPORT"],
            "NAME": os.environ["PGDATABASE"],
            "USER": os.environ["PGUSER"],
            "PASSWORD": os.environ["PGPASSWORD"],
            "CONN_MAX_AGE": None if os.environ.get("PERSISTENT") else 0,
        }
    },
    DEBUG_PROPAGATE_EXCEPTIONS=True,
    ROOT_URLCONF=__name__,
)
django.setup()


class Customer(models.Model):
    name = models.TextField()

    class Meta:
        app_label, db_table = "shop", "customers"


class Product(models.Model):
    title = models.TextField()

    class Meta:
        app_label, db_table = "shop", "products"


class Stock(models.Model):
    shelf = models.TextField()
    units = models.IntegerField()

    class Meta:
        app_label, db_table = "shop", "stock"


class Order(models.Model):
    customer = models.IntegerField()
    product = models.IntegerField()

    class Meta:
        app_label, db_table = "shop", "orders"


def order(_request: Any, number: int) -> Any:
    customer = Customer.objects.get(pk=number % 1000)
    product = Product.objects.get(pk=7 * number % 1000)
    stock = Stock.objects.get(pk=product.pk)
    with transaction.atomic():
        Order.objects.create(customer=customer.pk, product=product.pk)
        changed = Stock.objects.filter(pk=stock.pk).update(units=models.F("units") - 1)
    return HttpResponse(f"{customer.name} {product.title} {stock.shelf} {changed}\n")


urlpatterns = [path("order/<int:number>", order)]
application = WSGIHandler()


def answer(number: int) -> None:
    """What a web server does. Django closes its connection when the response is closed."""
    environ = {"PATH_INFO": f"/order/{number}"}
    setup_testing_defaults(environ)
    response = application(environ, lambda *_: None)
    response.close()
    print(response.text, end="", flush=True)


def answer_all(count: int) -> int:
    for number in range(1, count + 1):
        answer(number)
    return count


if __name__ == "__main__":
    answer(0)
    measure(lambda: answer_all(int(sys.argv[1])))
