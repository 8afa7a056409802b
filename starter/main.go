// Command eksflow starts, follows and controls eksflow's workflows. It needs no AWS credentials, except with --local.
package main

import (
	"os"

	"github.com/eksflow/eksflow/internal/cli"
)

func main() { os.Exit(cli.Main()) }
