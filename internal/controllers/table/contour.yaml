# The tested versions.
name: contour
source: https://github.com/projectcontour/contour/blob/31c4bb38e0a5/site/content/resources/compatibility-matrix.md
read: "2026-12-31" # The commit is of 2026-08-18.
images: [projectcontour/contour]
versions:
  - {from: "1.28", tested: {min: "1.27", max: "1.29"}}
  - {from: "1.30", tested: {min: "1.28", max: "1.30"}}
  - {from: "1.31", tested: {min: "1.30", max: "1.32"}}
  - {from: "1.32", tested: {min: "1.31", max: "1.33"}}
  - {from: "1.33", tested: {min: "1.32", max: "1.34"}}
