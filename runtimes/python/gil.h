/* Recognises a wait for the GIL, the lock that a thread needs in order to run Python code. */
#pragma once

#include "runtimes/python/interpreter.h"

bool python_decode_gil(Python *python, Wait *wait);
