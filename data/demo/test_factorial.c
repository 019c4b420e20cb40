#include <assert.h>

/* Small models like to add a main of their own. */
#define main unused_main
#include "factorial.c"
#undef main

int main(void) {
    assert(factorial(0) == 1);
    assert(factorial(5) == 120);
    return 0;
}
