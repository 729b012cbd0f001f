// Runs a command as Go programs do, by raw system calls: in a child, or in its own place.
// Usage: launcher run|exec COMMAND [ARG]...
package main

import (
	"log"
	"os"
	"os/exec"
	"syscall"
)

func main() {
	words := os.Args[2:]
	if os.Args[1] == "exec" {
		log.Fatal(syscall.Exec(words[0], words, os.Environ()))
	}
	command := exec.Command(words[0], words[1:]...)
	command.Stdout, command.Stderr = os.Stdout, os.Stderr
	if err := command.Run(); err != nil {
		log.Fatal(err)
	}
}
