/* libpq-fs.h as oxipq 0.1.0 released it, less its comments. It never changes. */
#ifndef LIBPQ_FS_H
#define LIBPQ_FS_H
#define INV_WRITE 0x00020000
#define INV_READ 0x00040000
#endif
