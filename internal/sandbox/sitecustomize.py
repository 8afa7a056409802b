"""Makes moto look up an EC2 resource's tags by its ID.

moto scans every tag in the region for each resource, and never forgets a terminated instance. A describe call's
time would grow with the square of the instances ever launched, and outlast a client's timeout in a long campaign.
"""

from moto.ec2.models.core import TaggedEC2Resource
from moto.ec2.utils import EC2_PREFIX_TO_RESOURCE, get_prefix


def get_tags(self):
    # Copy, since another request's thread may add a tag.
    tags = self.ec2_backend.tags.get(self.id, {}).copy()
    return [
        {
            "resource_id": self.id,
            "resource_type": EC2_PREFIX_TO_RESOURCE.get(get_prefix(self.id), ""),
            "key": key,
            "value": value,
        }
        for key, value in tags.items()
    ]


TaggedEC2Resource.get_tags = get_tags
