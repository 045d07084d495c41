/* conda-forge's server headers were configured for a glibc so old that it still had this file. */

#include <locale.h>
