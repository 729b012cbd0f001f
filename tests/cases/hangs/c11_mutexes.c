/* Two C11 threads cross two mtx_t locks while main is in thrd_join.
 * Expected: deadlock detected
 * Report names: input_lock output_lock decode encode
 */
#include "../case.h"

#include <threads.h>

static mtx_t input_lock, output_lock;

static int decode(void *unused)
{
    (void)unused;
    mtx_lock(&input_lock);
    meet(2);
    return mtx_lock(&output_lock);
}

static int encode(void *unused)
{
    (void)unused;
    mtx_lock(&output_lock);
    meet(2);
    return mtx_lock(&input_lock);
}

int main(void)
{
    thrd_t decoder, encoder;
    mtx_init(&input_lock, mtx_plain);
    mtx_init(&output_lock, mtx_plain | mtx_recursive);
    thrd_create(&decoder, decode, NULL);
    thrd_create(&encoder, encode, NULL);
    return thrd_join(decoder, NULL);
}
