/* A server module that accepts the token "key-of-ROLE" for that role. */

#include "postgres.h"

#include "fmgr.h"
#include "libpq/oauth.h"

PG_MODULE_MAGIC;

static bool validate(const ValidatorModuleState *state, const char *token, const char *role,
                     ValidatorModuleResult *result)
{
    (void) state;
    result->authorized = strcmp(token, psprintf("key-of-%s", role)) == 0;
    result->authn_id = pstrdup(role);
    return true;
}

const OAuthValidatorCallbacks *_PG_oauth_validator_module_init(void)
{
    static const OAuthValidatorCallbacks callbacks = {
        .magic = PG_OAUTH_VALIDATOR_MAGIC,
        .validate_cb = validate,
    };
    return &callbacks;
}
