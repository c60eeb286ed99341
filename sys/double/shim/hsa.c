/* The library that a fake install offers as libhsa-runtime64. */
#include "behaviour.h"

unsigned hsa_init(void) {
    open_behaviour();
    return ((unsigned (*)(void))BEHAVIOUR(hsa_init))();
}
