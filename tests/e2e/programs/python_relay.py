"""Waits under two calls through an extension."""
import sys

import relay


def innermost():
    print("ready", flush=True)
    sys.stdin.read()


def inner():
    innermost()


def middle():
    relay.call_back(inner)


def outer():
    relay.call_back(middle)


outer()
