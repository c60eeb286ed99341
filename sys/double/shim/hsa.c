/* The library that a fake install offers as libhsa-runtime64. */
#include "behaviour.h"

unsigned hsa_init(void) {
    open_behaviour();
    return ((unsigned (*)(void))BEHAVIOUR(hsa_init))();
}

unsigned hsa_iterate_agents(void *visit, void *data) {
    return ((unsigned (*)(void *, void *))BEHAVIOUR(hsa_iterate_agents))(visit, data);
}

unsigned hsa_agent_get_info(unsigned long agent, unsigned attribute, void *value) {
    return ((unsigned (*)(unsigned long, unsigned, void *))BEHAVIOUR(hsa_agent_get_info))(agent, attribute, value);
}

unsigned hsa_amd_async_function(void *task, void *data) {
    return ((unsigned (*)(void *, void *))BEHAVIOUR(hsa_amd_async_function))(task, data);
}
