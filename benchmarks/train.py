"""An ordinary training script, the README's example: ResNet-50 on JPEG files that it makes itself."""

import argparse
import tempfile
from pathlib import Path

import torch
from torchvision import datasets, models, transforms


def make_photos(folder, count):
    for number in range(count):
        (folder / str(number % 10)).mkdir(exist_ok=True)
        picture = transforms.ToPILImage()(torch.rand(3, 48, 64)).resize((500, 375))
        picture.save(folder / str(number % 10) / f"{number}.jpg", quality=90)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=4)
    parser.add_argument("--steps", type=int, default=150)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        make_photos(Path(folder), 200)
        augment = [transforms.RandomResizedCrop(224), transforms.RandomHorizontalFlip(), transforms.ToTensor()]
        photos = datasets.ImageFolder(folder, transforms.Compose(augment))
        sampler = torch.utils.data.RandomSampler(photos, replacement=True, num_samples=128 * arguments.steps)
        loader = torch.utils.data.DataLoader(
            photos, 128, sampler=sampler, num_workers=arguments.workers, pin_memory=True
        )
        model = models.resnet50(num_classes=10).cuda().to(memory_format=torch.channels_last)
        optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9)
        for images, labels in loader:
            with torch.autocast("cuda", torch.bfloat16):
                scores = model(images.cuda(non_blocking=True))
                loss = torch.nn.functional.cross_entropy(scores, labels.cuda(non_blocking=True))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        print(f"final loss {loss.item():.3f}")


if __name__ == "__main__":
    main()
