/* The PostgreSQL release whose libpq this library stands in for. */
#ifndef PG_CONFIG_H
#define PG_CONFIG_H

/* Build systems read these lines as text, so each value is a plain literal. */
#define PG_VERSION "18.6"
#define PG_VERSION_NUM 180006
#define PG_VERSION_STR "PostgreSQL 18.6 (oxipq)"
#define PG_MAJORVERSION "18"
#define PG_MAJORVERSION_NUM 18
#define PG_MINORVERSION_NUM 6

/** The port of a connection that names none. */
#define DEF_PGPORT 5432
#define DEF_PGPORT_STR "5432"

/** The default of the krbsrvname option. */
#define PG_KRB_SRVNAM "postgres"

#endif /* PG_CONFIG_H */
