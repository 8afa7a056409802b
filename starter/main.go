// Command eksflow starts, follows and controls eksflow's workflows. It needs no AWS credentials, except with --local.
package main

import "os"

func main() { os.Exit(Main()) }
