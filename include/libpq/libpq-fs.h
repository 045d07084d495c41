/* The modes of lo_open(). */
#ifndef LIBPQ_FS_H
#define LIBPQ_FS_H

/** Reads and writes, seeing the changes of this and other committed transactions. */
#define INV_WRITE 0x00020000
/** Reads the object as it was at the transaction's snapshot. */
#define INV_READ 0x00040000

#endif /* LIBPQ_FS_H */
