eksflow.io/replacing
size=2 added=1 max=2 raised=3 since=1798725507 zones=us-west-2a:2
