// Clones or pushes with go-git: `clone URL FOLDER`, or `push REFSPEC` in a clone.
package main

import (
	"errors"
	"log"
	"os"

	"github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/config"
)

func run(args []string) error {
	switch {
	case len(args) == 3 && args[0] == "clone":
		_, err := git.PlainClone(args[2], false, &git.CloneOptions{URL: args[1]})
		return err
	case len(args) == 2 && args[0] == "push":
		repository, err := git.PlainOpen(".")
		if err != nil {
			return err
		}
		return repository.Push(&git.PushOptions{RefSpecs: []config.RefSpec{config.RefSpec(args[1])}})
	default:
		return errors.New("expected clone URL FOLDER, or push REFSPEC")
	}
}

func main() {
	if err := run(os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}
