# The race's cluster. Dependencies give eksflow's order: the control plane, the
# networking add-ons one by one, the other add-ons side by side, then the node
# groups side by side.
terraform {
  required_providers {
    aws = { source = "registry.terraform.io/hashicorp/aws" }
  }
}

provider "aws" {
  skip_metadata_api_check = true
}

variable "name" { type = string }
variable "groups" { type = set(string) }
variable "control_plane" { type = string }
variable "nodes" { type = string }
variable "addons" { type = map(string) }

import {
  to = aws_eks_cluster.this
  id = var.name
}

# The sandbox chose the subnets, so those here only satisfy the schema.
resource "aws_eks_cluster" "this" {
  name     = var.name
  version  = var.control_plane
  role_arn = "arn:aws:iam::123456789012:role/eks-cluster"
  vpc_config {
    subnet_ids = ["subnet-a", "subnet-b"]
  }
  lifecycle {
    prevent_destroy = true
    ignore_changes  = [vpc_config, bootstrap_self_managed_addons]
  }
}

import {
  to = aws_eks_addon.vpc-cni
  id = "${var.name}:vpc-cni"
}

resource "aws_eks_addon" "vpc-cni" {
  cluster_name                = aws_eks_cluster.this.name
  addon_name                  = "vpc-cni"
  addon_version               = var.addons["vpc-cni"]
  resolve_conflicts_on_update = "PRESERVE"
}

import {
  to = aws_eks_addon.kube-proxy
  id = "${var.name}:kube-proxy"
}

resource "aws_eks_addon" "kube-proxy" {
  cluster_name                = aws_eks_cluster.this.name
  addon_name                  = "kube-proxy"
  addon_version               = var.addons["kube-proxy"]
  resolve_conflicts_on_update = "PRESERVE"
  depends_on                  = [aws_eks_addon.vpc-cni]
}

import {
  to = aws_eks_addon.coredns
  id = "${var.name}:coredns"
}

resource "aws_eks_addon" "coredns" {
  cluster_name                = aws_eks_cluster.this.name
  addon_name                  = "coredns"
  addon_version               = var.addons["coredns"]
  resolve_conflicts_on_update = "PRESERVE"
  depends_on                  = [aws_eks_addon.kube-proxy]
}

locals {
  others = toset(["aws-ebs-csi-driver", "metrics-server"])
}

import {
  for_each = local.others
  to       = aws_eks_addon.others[each.key]
  id       = "${var.name}:${each.key}"
}

resource "aws_eks_addon" "others" {
  for_each                    = local.others
  cluster_name                = aws_eks_cluster.this.name
  addon_name                  = each.key
  addon_version               = var.addons[each.key]
  resolve_conflicts_on_update = "PRESERVE"
  depends_on                  = [aws_eks_addon.coredns]
}

import {
  for_each = var.groups
  to       = aws_eks_node_group.this[each.key]
  id       = "${var.name}:${each.key}"
}

resource "aws_eks_node_group" "this" {
  for_each        = var.groups
  cluster_name    = aws_eks_cluster.this.name
  node_group_name = each.key
  version         = var.nodes
  node_role_arn   = "arn:aws:iam::123456789012:role/eks-node"
  subnet_ids      = aws_eks_cluster.this.vpc_config[0].subnet_ids
  scaling_config {
    min_size     = 1
    max_size     = 1
    desired_size = 1
  }
  depends_on = [aws_eks_addon.others]
  lifecycle {
    prevent_destroy = true
  }
}
