/* Recognises a wait for the GIL, the lock that a thread needs in order to run Python code. A
 * free-threaded interpreter instead has pauses, for which every thread that runs such code has to
 * stop. */
#pragma once

#include "runtimes/python/interpreter.h"

#define GIL_TYPE "Python interpreter lock"

bool python_decode_gil(Python *python, Wait *wait);
/* `parked_on` is the address that the thread waits on. */
bool python_decode_pause(Python *python, pid_t tid, Address parked_on, Wait *wait);
