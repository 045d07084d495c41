/*
 * An OpenSSL engine whose keys are PEM files, with their passphrase for a PIN. It prints when it is
 * started and finished.
 */

#define OPENSSL_SUPPRESS_DEPRECATED

#include <stdio.h>
#include <stdlib.h>

#include <openssl/engine.h>
#include <openssl/pem.h>
#include <openssl/ui.h>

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

struct prompts {
    UI_METHOD *method;
    void *data;
};

static int ask_for_pin(char *pin, int room, int is_writing, void *data)
{
    struct prompts *prompts = data;
    UI *ui = UI_new_method(prompts->method);

    (void) is_writing;
    UI_add_user_data(ui, prompts->data);
    UI_add_input_string(ui, "PIN:", 0, pin, 0, room - 1);
    int length = UI_process(ui) == 0 ? UI_get_result_length(ui, 0) : -1;
    UI_free(ui);
    return length;
}

static EVP_PKEY *load_key(ENGINE *engine, const char *name, UI_METHOD *ui, void *data)
{
    FILE *file = fopen(name, "r");

    (void) engine;
    if (!file)
        return NULL;
    EVP_PKEY *key = PEM_read_PrivateKey(file, NULL, ask_for_pin, &(struct prompts){ui, data});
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
