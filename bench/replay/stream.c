#include "replay.h"

#include <string.h>
#include <unistd.h>

enum { BATCH = 256 << 10 };

static int peer;
static SSL *tls;
static char in[1 << 20], out[LARGEST_OUTPUT];
static size_t in_at, in_end, out_end;

void open_stream(int socket)
{
    peer = socket;
    in_at = in_end = out_end = 0;
}

bool start_tls(SSL_CTX *context)
{
    /* A write for each record would make this server the bottleneck. */
    BIO *gathering = BIO_new(BIO_f_buffer());

    flush();
    tls = SSL_new(context);
    BIO_set_write_buffer_size(gathering, BATCH);
    BIO_push(gathering, BIO_new_socket(peer, BIO_NOCLOSE));
    SSL_set_bio(tls, BIO_new_socket(peer, BIO_NOCLOSE), gathering);
    SSL_set_read_ahead(tls, 1);
    SSL_set_default_read_buffer_len(tls, BATCH);
    return SSL_accept(tls) == 1;
}

void close_stream(void)
{
    SSL_free(tls);
    tls = NULL;
}

void flush(void)
{
    for (size_t at = 0; at < out_end;) {
        size_t left = out_end - at;
        ssize_t sent = tls ? SSL_write(tls, out + at, left) : write(peer, out + at, left);

        if (sent <= 0)
            break;
        at += sent;
    }
    if (tls)
        (void) BIO_flush(SSL_get_wbio(tls));
    out_end = 0;
}

static bool receive(void)
{
    flush();
    memmove(in, in + in_at, in_end - in_at);
    in_end -= in_at;
    in_at = 0;

    size_t room = sizeof in - in_end;
    ssize_t got = tls ? SSL_read(tls, in + in_end, room) : read(peer, in + in_end, room);
    if (got > 0)
        in_end += got;
    return got > 0;
}

const char *peek(size_t count)
{
    while (in_end - in_at < count)
        if (!receive())
            return NULL;
    return in + in_at;
}

const char *take(size_t *count)
{
    const char *bytes = peek(1);

    if (*count > in_end - in_at)
        *count = in_end - in_at;
    in_at += *count;
    return bytes;
}

void put(const void *bytes, size_t count)
{
    memcpy(out + out_end, bytes, count);
    out_end += count;
}

void repeat(long times)
{
    size_t unit = out_end;
    long per_batch = 1;

    for (; per_batch < times && out_end + unit <= BATCH; per_batch++)
        put(out, unit);
    for (; times > 0; times -= per_batch) {
        out_end = unit * (times < per_batch ? times : per_batch);
        flush();
    }
    out_end = 0;
}
