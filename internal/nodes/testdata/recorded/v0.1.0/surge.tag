eksflow.io/replacing
instance=i-e44ac2485bcad2943 size=2 max=2 ready=1
