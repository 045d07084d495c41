"""One request, as each framework sends it with its default settings. The tests use these too.

Request N looks up a customer, a product and its stock in shop.sql's tables. Then it records an
order and lowers the stock, in one transaction. Its answer is one line.

Each program takes a COUNT. It serves request 0, which loads the framework, and then COUNT more,
which it measures. It prints each answer, and last the line that report.h describes.
PGHOST, PGPORT, PGDATABASE, PGUSER and PGPASSWORD name the database, and PERSISTENT=1 turns on the
framework's own way to keep a connection between requests.
"""
