// The driver of the "ethos-u" device, and the part of Arm's Ethos-U core driver that it calls.
#ifndef AOTC_DRIVERS_ETHOS_U_H
#define AOTC_DRIVERS_ETHOS_U_H

#include "../hal.h"

extern const aotc_driver aotc_ethos_u_driver;

// As in Arm's ethosu_driver.h. The firmware links the core driver, and calls ethosu_init before the first run.
struct ethosu_driver;
struct ethosu_driver *ethosu_reserve_driver(void);
void ethosu_release_driver(struct ethosu_driver *driver);
int ethosu_invoke_v3(struct ethosu_driver *driver, const void *payload, int payload_bytes, uint64_t *bases,
                     const size_t *base_bytes, int base_count, void *user_argument);

#endif
