/*
 * An OpenSSL provider for URIs of the form "token:FILE", where the file holds a key in DER. The PIN
 * is 1234. Like a PKCS#11 provider, it prompts by itself if the caller refuses to give a PIN, takes
 * an empty PIN for a wish to give up, and shows no key after a wrong one.
 */

#include <stdio.h>
#include <string.h>

#include <openssl/core_dispatch.h>
#include <openssl/core_names.h>
#include <openssl/core_object.h>
#include <openssl/params.h>

static void *open_token(void *provider, const char *uri)
{
    (void) provider;
    return fopen(strchr(uri, ':') + 1, "r");
}

static int load(void *file, OSSL_CALLBACK *deliver, void *to, OSSL_PASSPHRASE_CALLBACK *ask, void *of)
{
    char der[4096], pin[32] = "";
    size_t der_length = fread(der, 1, sizeof der, file), pin_length = 0;
    int type = OSSL_OBJECT_PKEY;
    OSSL_PARAM none[] = {OSSL_PARAM_END};
    OSSL_PARAM key[] = {OSSL_PARAM_int(OSSL_OBJECT_PARAM_TYPE, &type),
                        OSSL_PARAM_octet_string(OSSL_OBJECT_PARAM_DATA, der, der_length),
                        OSSL_PARAM_END};

    if (!ask(pin, sizeof pin - 1, &pin_length, none, of)) {
        fputs("the token prompts\n", stderr);
        return 0;
    }
    if (pin_length == 0)
        return 0;
    fputs("login\n", stderr);
    return strcmp(pin, "1234") == 0 && deliver(key, to);
}

static int is_at_end(void *file)
{
    return feof(file);
}

static int close_token(void *file)
{
    return fclose(file) == 0;
}

static const OSSL_ALGORITHM *query(void *provider, int operation, int *no_cache)
{
    static const OSSL_DISPATCH store[] = {{OSSL_FUNC_STORE_OPEN, (void (*)(void)) open_token},
                                          {OSSL_FUNC_STORE_LOAD, (void (*)(void)) load},
                                          {OSSL_FUNC_STORE_EOF, (void (*)(void)) is_at_end},
                                          {OSSL_FUNC_STORE_CLOSE, (void (*)(void)) close_token},
                                          {0, NULL}};
    static const OSSL_ALGORITHM stores[] = {{"token", "provider=token", store, NULL}, {0}};

    (void) provider;
    *no_cache = 0;
    return operation == OSSL_OP_STORE ? stores : NULL;
}

int OSSL_provider_init(const OSSL_CORE_HANDLE *core, const OSSL_DISPATCH *in,
                       const OSSL_DISPATCH **out, void **provider)
{
    static const OSSL_DISPATCH functions[] = {
        {OSSL_FUNC_PROVIDER_QUERY_OPERATION, (void (*)(void)) query}, {0, NULL}};

    (void) in;
    *out = functions;
    *provider = (void *) core;
    return 1;
}
