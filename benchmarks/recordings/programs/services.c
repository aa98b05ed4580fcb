/* Usage: services FAMILY SECONDS SEED LEAK, where LEAK is the total of bytes to lose. */
#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void *filled(size_t size) { return memset(malloc(size), 1, size); }

int main(int argc, char **argv) {
    static void *slots[4096];
    void *volatile lost;
    if (argc != 5) return 2;
    int ticks = atoi(argv[2]) * 20, seed = atoi(argv[3]), used = 0;
    long leak = atol(argv[4]);
    srand(seed);
    lost = filled(20000000);
    for (int tick = 0; tick < ticks; tick++) {
        if (!strcmp(argv[1], "memtable")) { /* fills, is flushed whole, and the heap is trimmed */
            slots[used++] = filled(150000);
            if (used >= 90 + seed % 3 * 110) {
                while (used) free(slots[--used]);
                malloc_trim(0);
            }
        } else if (!strcmp(argv[1], "ring")) { /* messages of any size, freed in order */
            for (int i = 0; i < 8; i++, used = (used + 1) % 1500) {
                free(slots[used]);
                slots[used] = filled(100 + rand() % 20000);
            }
        } else { /* trimmed: random replacement, with the heap trimmed every few seconds */
            for (int i = 0; i < 6; i++) {
                int slot = rand() % 200;
                free(slots[slot]);
                slots[slot] = filled(1000 + rand() % 110000);
            }
            if (tick % 70 == 0) malloc_trim(0);
        }
        if (leak) lost = filled(leak / ticks);
        usleep(50000);
    }
    return lost == NULL;
}
