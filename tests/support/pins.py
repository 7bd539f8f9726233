class MemoryPins(dict):
    async def pin(self, identity):
        return self.get(identity)

    async def set_pin(self, identity, name, key):
        self[identity] = key
