// Runs one kernel on the addresses of the test that started it. See OnArm in invariant_devices.py.
// A page is asked for when it is first touched, and the bytes that changed are sent back at the end.
// A message is an address and a length: 0 asks for a page, and any other length is followed by that many bytes.

#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { PAGE = 4096, MOST_PAGES = 8192 };

void kernel(int64_t *arguments);

static char *pages[MOST_PAGES], as_borrowed[MOST_PAGES][PAGE];
static int count;

static void say(char *address, int64_t length) {
    int64_t message[] = {(int64_t)address, length};
    fwrite(message, sizeof message, 1, stdout);
    fwrite(address, 1, length, stdout);
}

static void borrow(int number, siginfo_t *fault, void *context) {
    char *page = (char *)((uintptr_t)fault->si_addr & -(uintptr_t)PAGE);
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
    if (count == MOST_PAGES || mmap(page, PAGE, PROT_READ | PROT_WRITE, flags, -1, 0) != page) exit(1);
    say(page, 0);
    fflush(stdout);
    if (fread(page, PAGE, 1, stdin) != 1) exit(1);
    memcpy(as_borrowed[count], page, PAGE);
    pages[count++] = page;
}

int main(int given, char **texts) {
    int64_t arguments[64];
    for (int i = 1; i < given; i++) arguments[i - 1] = atoll(texts[i]);
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = borrow, .sa_flags = SA_SIGINFO}, NULL);
    kernel(arguments);
    for (int i = 0; i < count; i++)
        for (int start = 0, end; start < PAGE; start = end + 1) {
            for (end = start; end < PAGE && pages[i][end] != as_borrowed[i][end];) end++;
            if (end > start) say(pages[i] + start, end - start);
        }
    return 0;
}
