"""The Django shop, with a page that looks up each row's customer by itself."""

from django.db import models
from django.http import HttpResponse
from django.urls import path

from bench.applications.django_shop import Customer, application, urlpatterns

__all__ = ["application"]


class Purchase(models.Model):
    customer = models.ForeignKey(Customer, models.CASCADE, db_column="customer")

    class Meta:
        app_label, db_table = "shop", "orders"


def purchases(_request):
    return HttpResponse(" ".join(each.customer.name for each in Purchase.objects.all()))


urlpatterns.append(path("purchases", purchases))
