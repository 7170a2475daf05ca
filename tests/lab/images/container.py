"""An image unpacked into a directory, where commands run with the image's user and environment."""

import json
import shutil
import subprocess
import tarfile


class Container:
    def __init__(self, image, root):
        self.root = root
        root.chmod(0o755)
        with tarfile.open(image.archive) as archive:
            (manifest,) = json.load(archive.extractfile("manifest.json"))
            assert manifest["RepoTags"] == [image.reference]
            self.settings = json.load(archive.extractfile(manifest["Config"]))
            for layer in manifest["Layers"]:
                content = archive.extractfile(layer).read()
                subprocess.run(["tar", "-xC", root], input=content, check=True)
        self.config = self.settings["config"]
        self.environment = dict(entry.split("=", 1) for entry in self.config.get("Env", []))

    def build_command(self, *command):
        user = f"--userspec={self.config.get('User') or '0:0'}"
        return [shutil.which("chroot", path="/usr/sbin:/usr/bin"), user, self.root, *command]

    def run(self, *command):
        return subprocess.run(
            self.build_command(*command), env=self.environment, capture_output=True, text=True
        )

    def get_output(self, *command):
        result = self.run(*command)
        assert result.returncode == 0, result.stderr
        return result.stdout
