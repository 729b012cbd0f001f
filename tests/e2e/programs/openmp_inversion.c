/* Two OpenMP locks in opposite orders. */
typedef struct {
    int word;
} OmpLock; /* omp_lock_t, whose header only gcc has */
void omp_set_lock(OmpLock *lock);
int omp_get_thread_num(void);

static OmpLock rows, columns;

int main(void)
{
#pragma omp parallel num_threads(2)
    {
        omp_set_lock(omp_get_thread_num() ? &rows : &columns);
#pragma omp barrier
        omp_set_lock(omp_get_thread_num() ? &columns : &rows);
    }
    return 0;
}
