# The parent waits for a child whose output goes to a pipe that only the parent reads.
# Expected: deadlock detected
# Report names: list_numbers seq pipe
# Report matches: Hint: .* call communicate\(\)
# Except core: skipped; a core holds one process
import subprocess


def list_numbers():
    child = subprocess.Popen(["seq", "200000"], stdout=subprocess.PIPE)
    child.wait()  # waits
    return child.stdout.read()


print(len(list_numbers()))
