/* A freestanding 32-bit program that exits with status 7. */
void enter(void);

void enter(void)
{
    __asm__ volatile("int $0x80" : : "a"(1), "b"(7));
}
