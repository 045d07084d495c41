/* Limits of a standard PostgreSQL server, by which clients size their buffers. */
#ifndef PG_CONFIG_MANUAL_H
#define PG_CONFIG_MANUAL_H

/** The bytes in an identifier, counting its final NUL. */
#define NAMEDATALEN 64

/** The most arguments that a function takes. */
#define FUNC_MAX_ARGS 100

/** The most columns in an index. */
#define INDEX_MAX_KEYS 32

/** The bytes in a file's path, counting its final NUL. */
#define MAXPGPATH 1024

#endif /* PG_CONFIG_MANUAL_H */
