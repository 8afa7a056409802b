eksflow.io/replacing
instance=i-20097f8a950a08f0a size=2 max=2 ready=1
