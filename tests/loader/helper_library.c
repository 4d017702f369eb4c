/* A shared object that is no plugin. */
int helper_answer(void);

int helper_answer(void)
{
    return 1;
}
