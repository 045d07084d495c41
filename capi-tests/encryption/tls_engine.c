/* An OpenSSL engine whose keys are PEM files. It prints when it is started and finished. */

#define OPENSSL_SUPPRESS_DEPRECATED

#include <stdio.h>
#include <stdlib.h>

#include <openssl/engine.h>
#include <openssl/pem.h>

static int start(ENGINE *engine)
{
    fprintf(stderr, "%s started\n", ENGINE_get_id(engine));
    return getenv("BROKEN_ENGINE") == NULL;
}

static int finish(ENGINE *engine)
{
    fprintf(stderr, "%s finished\n", ENGINE_get_id(engine));
    return 1;
}

static EVP_PKEY *load_key(ENGINE *engine, const char *name, UI_METHOD *ui, void *data)
{
    FILE *file = fopen(name, "r");

    (void) engine, (void) ui, (void) data;
    if (!file)
        return NULL;
    EVP_PKEY *key = PEM_read_PrivateKey(file, NULL, NULL, NULL);
    fclose(file);
    return key;
}

static int bind_files(ENGINE *engine, const char *id)
{
    (void) id;
    return ENGINE_set_id(engine, "files") && ENGINE_set_name(engine, "keys from files") &&
           ENGINE_set_init_function(engine, start) && ENGINE_set_finish_function(engine, finish) &&
           ENGINE_set_load_privkey_function(engine, load_key);
}

IMPLEMENT_DYNAMIC_BIND_FN(bind_files)
IMPLEMENT_DYNAMIC_CHECK_FN()
