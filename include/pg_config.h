/* The PostgreSQL release whose libpq this library stands in for. */
#ifndef PG_CONFIG_H
#define PG_CONFIG_H

/* Build systems read these lines as text, so each value is a plain literal. */
#define PG_VERSION "19.0"
#define PG_VERSION_NUM 190000
#define PG_VERSION_STR "PostgreSQL 19.0 (oxipq)"
#define PG_MAJORVERSION "19"
#define PG_MAJORVERSION_NUM 19
#define PG_MINORVERSION_NUM 0

/** The port of a connection that names none. */
#define DEF_PGPORT 5432
#define DEF_PGPORT_STR "5432"

/** The default of the krbsrvname option. */
#define PG_KRB_SRVNAM "postgres"

#endif /* PG_CONFIG_H */
