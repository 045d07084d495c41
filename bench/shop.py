"""The database of the programs in applications/."""

from pathlib import Path

from cluster import Cluster

APPLICATIONS = Path(__file__).parent / "applications"
SHOP = "shop"
SETTINGS = {"OXIPQ_POOL": "4", "OXIPQ_STATEMENT_CACHE": "100", "OXIPQ_PIPELINE_BEGIN": "1"}
"""What the README tells an application to set."""


def create_shop(cluster: Cluster, owner: str) -> None:
    cluster.fresh_database(SHOP)
    # The zone as Debian names it. Django then sets its own on each connection.
    changes = f"OWNER TO {owner}", "SET timezone = 'Etc/UTC'"
    cluster.sql(*(f"ALTER DATABASE {SHOP} {change}" for change in changes))
    cluster.sql(f"SET ROLE {owner}", (APPLICATIONS / "shop.sql").read_text(), dbname=SHOP)
