"""What makes a simulated machine's nvidia-smi that of 2021, on a card that decodes video."""

NO_ENGINES = {f"utilization.{engine}": None for engine in ("encoder", "decoder", "jpeg", "ofa")}
OLD_DRIVER = """\
echo "$1" >>"$MACHINE/asked"
[ "$*" = "--query --display=UTILIZATION" ] && cat <<END && exit

==============NVSMI LOG==============

Driver Version                            : 470.57.02
Attached GPUs                             : 2
GPU 00000000:18:00.0
    Utilization
        Gpu                               : 0 %
        Memory                            : 0 %
        Encoder                           : 0 %
        Decoder                           : 85 %
    GPU Utilization Samples
        Duration                          : 16.51 sec
        Max                               : 3 %

GPU 00000000:19:00.0
    Utilization
        Gpu                               : 0 %
        Memory                            : 0 %
        Encoder                           : N/A
        Decoder                           : 0 %
END
"""
